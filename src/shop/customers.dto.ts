import { ApiProperty } from '@nestjs/swagger';
import { IsString, Length } from 'class-validator';

export class PhoneQuery {
  @ApiProperty({ description: "The customer's phone number" }) @IsString() phone!: string;
}

export class NotificationDto {
  @ApiProperty() @Length(1, 500) message!: string;
}

export class CustomerRef {
  @ApiProperty() userId!: number;
}

export class Profile {
  @ApiProperty() name!: string;
  @ApiProperty() city!: string;
  @ApiProperty() tier!: string;
}
