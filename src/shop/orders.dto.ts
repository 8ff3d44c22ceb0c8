import { ApiProperty, ApiPropertyOptional, IntersectionType } from '@nestjs/swagger';
import { Transform } from 'class-transformer';
import { IsNumber, IsOptional, IsPositive, IsString } from 'class-validator';

export class OrderRef {
  @ApiProperty({ description: 'Such as SO-1234' })
  @Transform(({ value }: { value: string }) => value.normalize('NFKC').trim().toUpperCase())
  @IsString()
  orderId!: string;
}

export class RefundDto {
  @ApiProperty({ description: 'In yuan' })
  @IsNumber({ maxDecimalPlaces: 2 })
  @IsPositive()
  amount!: number;

  @ApiPropertyOptional() @IsOptional() @IsString() reason?: string;
}

export class OrderRefund extends IntersectionType(OrderRef, RefundDto) {}

export class CardRefund {
  @ApiProperty() transferId!: string;
}

export class Order {
  @ApiProperty() orderId!: string;
  @ApiProperty() item!: string;
  @ApiProperty() total!: number;
  @ApiProperty({ enum: ['paid', 'shipped', 'late', 'delivered'] }) status!: string;
}

export class OrderDetails extends Order {
  @ApiProperty() refunded!: number;
}
