import { Module } from '@nestjs/common';
import { CustomersService } from './customers.service.js';
import { ShopDatabase } from './database.js';
import { HelpService } from './help.service.js';
import { OrdersService } from './orders.service.js';
import { ParcelsService } from './parcels.service.js';
import { StaffService } from './staff.service.js';
import { WeatherService } from './weather.service.js';

@Module({
  providers: [ShopDatabase, StaffService, CustomersService, OrdersService, ParcelsService, HelpService, WeatherService],
  exports: [StaffService],
})
export class ShopModule {}
